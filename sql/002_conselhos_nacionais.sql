-- The reference list: national policy councils and like collegiate bodies. It is a start, not a census;
-- `conselhos aliases` adds to it.
-- Names, acronyms and codes are facts from SIORG, the federal government's register of its own structure
-- (estruturaorganizacional.dados.gov.br), as extracted on 2026-09-26 by github.com/Luidooo/conselhos-vivos.
-- The bodies without a code, the former names and their dates are from general knowledge, and were not checked
-- against the gazette.

create temporary table conselho (
    id integer generated always as identity,
    sigla text,
    codigo_siorg integer,
    nome text
) on commit drop;

insert into conselho (sigla, codigo_siorg, nome)
values
    ('CAISAN', 218801, 'Câmara Interministerial de Segurança Alimentar e Nutricional'),
    ('CEFIC', 317766, 'Câmara-Executiva Federal de Identificação do Cidadão'),
    ('CEMDP', 104323, 'Comissão Especial sobre Mortos e Desaparecidos Políticos'),
    ('CNAPO', 123834, 'Comissão Nacional de Agroecologia e Produção Orgânica'),
    ('CONATRAE', 104359, 'Comissão Nacional de Erradicação do Trabalho Escravo'),
    ('CNPD', null, 'Comissão Nacional de População e Desenvolvimento'),
    ('CONAREDD', 214704, 'Comissão Nacional para REDD+'),
    ('CTPP', 244832, 'Comissão Tripartite Paritária Permanente'),
    ('CE-CITDigital', 453349, 'Comitê Executivo do CITDigital'),
    ('FNMC', 7201, 'Comitê Gestor do Fundo Nacional sobre Mudança do Clima'),
    ('CGSirc', 244907, 'Comitê Gestor do Sistema Nacional de Informações de Registro Civil'),
    ('CIAMPNPSR', 105374, 'Comitê Intersetorial de Acompanhamento e Monitoramento da Política Nacional para População em Situação de Rua'),
    ('CNMIF', 430709, 'Comitê Nacional de Manejo Integrado do Fogo'),
    ('CONARE', null, 'Comitê Nacional para os Refugiados'),
    ('GECEX', 10146, 'Comitê-Executivo de Gestão'),
    ('CCFDS', 14463, 'Conselho Curador do Fundo de Desenvolvimento Social'),
    ('CCFGTS', null, 'Conselho Curador do Fundo de Garantia do Tempo de Serviço'),
    ('ConCidades', 308752, 'Conselho das Cidades'),
    ('CDESS', null, 'Conselho de Desenvolvimento Econômico Social Sustentável'),
    ('CGen', 55959, 'Conselho de Gestão do Patrimônio Genético'),
    ('CPS', null, 'Conselho de Participação Social'),
    ('CTICC', 74902, 'Conselho de Transparência, Integridade e Combate à Corrupção'),
    ('CONDEL', 115628, 'Conselho Deliberativo do Desenvolvimento do Centro-Oeste'),
    ('CODEFAT', 2761, 'Conselho Deliberativo do Fundo de Amparo ao Trabalhador'),
    ('CDFNMA', 1992, 'Conselho Deliberativo do Fundo Nacional do Meio Ambiente'),
    ('CDFMM', 92769, 'Conselho Diretor do Fundo da Marinha Mercante'),
    ('CDFNDCT', 94467, 'Conselho Diretor do Fundo Nacional de Desenvolvimento Científico e Tecnológico'),
    ('CFDD', 8156, 'Conselho Federal Gestor do Fundo de Defesa dos Direitos Difusos'),
    ('CGFust', 315393, 'Conselho Gestor do Fundo de Universalização dos Serviços de Telecomunicações'),
    ('CGFNHIS', 89595, 'Conselho Gestor do Fundo Nacional de Habitação de Interesse Social'),
    ('CMN', 82, 'Conselho Monetário Nacional'),
    ('CONJUVE', null, 'Conselho Nacional da Juventude'),
    ('CZPE', 1781, 'Conselho Nacional das Zonas de Processamento de Exportação'),
    ('CONAPE', 77695, 'Conselho Nacional de Aquicultura e Pesca'),
    ('CONARQ', 2159, 'Conselho Nacional de Arquivos'),
    ('CNAS', 4402, 'Conselho Nacional de Assistência Social'),
    ('CCT', 9, 'Conselho Nacional de Ciência e Tecnologia'),
    ('CNCP', 79693, 'Conselho Nacional de Combate à Pirataria e Delitos contra a Propriedade Intelectual'),
    ('CONCEA', 103225, 'Conselho Nacional de Controle de Experimentação Animal'),
    ('CNDI', 315997, 'Conselho Nacional de Desenvolvimento Industrial'),
    ('CONDRAF', 44396, 'Conselho Nacional de Desenvolvimento Rural Sustentável'),
    ('CNES', 77694, 'Conselho Nacional de Economia Solidária'),
    ('CNE', 248, 'Conselho Nacional de Educação'),
    ('CONFERT', 315998, 'Conselho Nacional de Fertilizantes e Nutrição de Plantas'),
    ('CONFOCO', null, 'Conselho Nacional de Fomento e Colaboração'),
    ('CNIg', 2766, 'Conselho Nacional de Imigração'),
    ('CONMETRO', 230, 'Conselho Nacional de Metrologia, Normalização e Qualidade Industrial'),
    ('CNPCP', 320, 'Conselho Nacional de Política Criminal e Penitenciária'),
    ('CNPC', 1942, 'Conselho Nacional de Política Cultural'),
    ('CNPE', 25276, 'Conselho Nacional de Política Energética'),
    ('CONFAZ', 87, 'Conselho Nacional de Política Fazendária'),
    ('CNPI', 229192, 'Conselho Nacional de Política Indigenista'),
    ('CONAD', 954, 'Conselho Nacional de Políticas sobre Drogas'),
    ('CNPC', 2042, 'Conselho Nacional de Previdência Complementar'),
    ('CNPS', 2764, 'Conselho Nacional de Previdência Social'),
    ('CNPIR', 73242, 'Conselho Nacional de Promoção da Igualdade Racial'),
    ('CNPDPP', 241790, 'Conselho Nacional de Proteção de Dados Pessoais e da Privacidade'),
    ('CNRH', 23448, 'Conselho Nacional de Recursos Hídricos'),
    ('CNS', 306, 'Conselho Nacional de Saúde'),
    ('CONSEA', 309010, 'Conselho Nacional de Segurança Alimentar e Nutricional'),
    ('CNSP', 241963, 'Conselho Nacional de Segurança Pública e Defesa Social'),
    ('CONTRAN', 321, 'Conselho Nacional de Trânsito'),
    ('CNT', 57612, 'Conselho Nacional de Turismo'),
    ('CNE', 47637, 'Conselho Nacional do Esporte'),
    ('CONAMA', 1023, 'Conselho Nacional do Meio Ambiente'),
    ('CNT', 110122, 'Conselho Nacional do Trabalho'),
    ('CONANDA', 3319, 'Conselho Nacional dos Direitos da Criança e do Adolescente'),
    ('CONADE', 41036, 'Conselho Nacional dos Direitos da Pessoa com Deficiência'),
    ('CNDPI', 68554, 'Conselho Nacional dos Direitos da Pessoa Idosa'),
    ('CNDM', 1557, 'Conselho Nacional dos Direitos das Mulheres'),
    ('CNLGBTQIA+', 318150, 'Conselho Nacional dos Direitos das Pessoas LGBTQIA+'),
    ('CNDH', 319, 'Conselho Nacional dos Direitos Humanos'),
    ('CNPCT', 214387, 'Conselho Nacional dos Povos e Comunidades Tradicionais'),
    ('CNRPPS', 271532, 'Conselho Nacional dos Regimes Próprios de Previdência Social');

insert into orgao (id, sigla, codigo_siorg)
select
    id,
    sigla,
    codigo_siorg
from conselho;

select setval(pg_get_serial_sequence('orgao', 'id'), max(id)) from orgao;

update orgao set sigla_anterior = 'CDDPH' where sigla = 'CNDH';
update orgao set sigla_anterior = 'CNDI' where sigla = 'CNDPI';

with renomeacao (sigla, nome_anterior, inicio_do_atual) as (
    values
        -- Lei 11.754/2008
        ('CONAD', 'Conselho Nacional Antidrogas', date '2008-07-24'),
        -- Medida Provisória 483/2010
        ('CONADE', 'Conselho Nacional dos Direitos da Pessoa Portadora de Deficiência', date '2010-03-25'),
        -- Lei 12.986/2014
        ('CNDH', 'Conselho de Defesa dos Direitos da Pessoa Humana', date '2014-06-03'),
        -- Decreto 9.893/2019
        ('CNDPI', 'Conselho Nacional dos Direitos do Idoso', date '2019-06-28')
)

insert into orgao_nome (orgao_id, nome, inicio, fim)
select
    conselho.id,
    conselho.nome,
    renomeacao.inicio_do_atual,
    null
from conselho
left join renomeacao on renomeacao.sigla = conselho.sigla
union all
select
    conselho.id,
    renomeacao.nome_anterior,
    null,
    renomeacao.inicio_do_atual - 1
from conselho
inner join renomeacao on renomeacao.sigla = conselho.sigla;

with grafia (sigla, nome, chave) as (
    values
        ('CCFGTS', 'Conselho Curador do FGTS', 'conselho curador do fgts'),
        ('CONJUVE', 'Conselho Nacional de Juventude', 'conselho nacional de juventude'),
        ('CONAMA', 'Conselho Nacional de Meio Ambiente', 'conselho nacional de meio ambiente'),
        ('CNDM', 'Conselho Nacional dos Direitos da Mulher', 'conselho nacional dos direitos da mulher'),
        ('CNDH', 'Conselho Nacional de Direitos Humanos', 'conselho nacional de direitos humanos'),
        ('ConCidades', 'Conselho Nacional das Cidades', 'conselho nacional das cidades'),
        ('CDESS', 'Conselho de Desenvolvimento Econômico e Social', 'conselho de desenvolvimento economico e social')
)

insert into orgao_alias (nome, chave, status, orgao_id)
select
    grafia.nome,
    grafia.chave,
    'RESOLVIDO',
    conselho.id
from grafia
inner join conselho on conselho.sigla = grafia.sigla;
